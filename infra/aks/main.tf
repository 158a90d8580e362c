locals {
  kubernetes_version = trimprefix(var.kubernetes_version, "v")
}

resource "azurerm_resource_group" "this" {
  name     = coalesce(var.resource_group_name, var.name)
  location = var.location
  tags     = var.tags
}

resource "azurerm_kubernetes_cluster" "this" {
  name                = var.name
  dns_prefix          = var.name
  location            = azurerm_resource_group.this.location
  resource_group_name = azurerm_resource_group.this.name
  kubernetes_version  = local.kubernetes_version
  sku_tier            = "Standard"
  tags                = var.tags

  default_node_pool {
    name                 = "system"
    node_count           = var.system_pool.node_count
    max_pods             = var.system_pool.max_pods
    vm_size              = var.system_pool.vm_size
    os_disk_type         = "Ephemeral"
    os_disk_size_gb      = var.system_pool.os_disk_size_gb
    orchestrator_version = local.kubernetes_version
    vnet_subnet_id       = one(azurerm_subnet.nodes[*].id)
    pod_subnet_id        = one(azurerm_subnet.pods[*].id)
    tags                 = var.tags
  }

  identity {
    type         = local.has_network ? "UserAssigned" : "SystemAssigned"
    identity_ids = local.has_network ? azurerm_user_assigned_identity.cluster[*].id : null
  }

  network_profile {
    network_plugin    = var.network_plugin
    load_balancer_sku = "standard"
    outbound_type     = local.has_network ? "userAssignedNATGateway" : "managedNATGateway"

    dynamic "nat_gateway_profile" {
      for_each = local.has_network ? [] : [var.outbound_ip_count]

      content {
        managed_outbound_ip_count = nat_gateway_profile.value
      }
    }
  }

  # The first nodes need their way out, and the cluster its right to the subnets.
  depends_on = [
    azurerm_nat_gateway_public_ip_association.outbound,
    azurerm_subnet_nat_gateway_association.nodes,
    azurerm_subnet_nat_gateway_association.pods,
    azurerm_role_assignment.network,
  ]
}
