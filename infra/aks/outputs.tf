output "cluster_id" {
  description = "For lastcall grow --aks."
  value       = azurerm_kubernetes_cluster.this.id
}

output "resource_group_name" {
  description = "For az aks get-credentials."
  value       = azurerm_resource_group.this.name
}

output "node_subnet_id" {
  description = "For --node-subnet. Null without virtual_network."
  value       = one(azurerm_subnet.nodes[*].id)
}

output "pod_subnet_id" {
  description = "For --pod-subnet. Null without virtual_network, or with no network plugin."
  value       = one(azurerm_subnet.pods[*].id)
}
