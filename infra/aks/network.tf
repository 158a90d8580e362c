# AKS manages a NAT gateway only in a network of its own making, so this network brings its own.

locals {
  has_network = var.virtual_network != null
  # A pod subnet is a feature of Azure CNI. Another plugin hands out its own addresses.
  has_pod_subnet = local.has_network && var.network_plugin == "azure"
}

resource "azurerm_virtual_network" "this" {
  count = local.has_network ? 1 : 0

  name                = var.name
  location            = azurerm_resource_group.this.location
  resource_group_name = azurerm_resource_group.this.name
  address_space       = [var.virtual_network.address_space]
  tags                = var.tags
}

resource "azurerm_subnet" "nodes" {
  count = local.has_network ? 1 : 0

  name                 = "nodes"
  resource_group_name  = azurerm_resource_group.this.name
  virtual_network_name = azurerm_virtual_network.this[0].name
  address_prefixes     = [var.virtual_network.node_cidr]
}

resource "azurerm_subnet" "pods" {
  count = local.has_pod_subnet ? 1 : 0

  name                 = "pods"
  resource_group_name  = azurerm_resource_group.this.name
  virtual_network_name = azurerm_virtual_network.this[0].name
  address_prefixes     = [var.virtual_network.pod_cidr]

  # AKS delegates the subnet to itself.
  lifecycle {
    ignore_changes = [delegation]
  }
}

resource "azurerm_nat_gateway" "outbound" {
  count = local.has_network ? 1 : 0

  name                = var.name
  location            = azurerm_resource_group.this.location
  resource_group_name = azurerm_resource_group.this.name
  tags                = var.tags
}

resource "azurerm_public_ip" "outbound" {
  count = local.has_network ? var.outbound_ip_count : 0

  name                = "${var.name}-outbound-${count.index}"
  location            = azurerm_resource_group.this.location
  resource_group_name = azurerm_resource_group.this.name
  allocation_method   = "Static"
  sku                 = "Standard"
  tags                = var.tags
}

resource "azurerm_nat_gateway_public_ip_association" "outbound" {
  count = length(azurerm_public_ip.outbound)

  nat_gateway_id       = azurerm_nat_gateway.outbound[0].id
  public_ip_address_id = azurerm_public_ip.outbound[count.index].id
}

resource "azurerm_subnet_nat_gateway_association" "nodes" {
  count = length(azurerm_subnet.nodes)

  subnet_id      = azurerm_subnet.nodes[0].id
  nat_gateway_id = azurerm_nat_gateway.outbound[0].id
}

resource "azurerm_subnet_nat_gateway_association" "pods" {
  count = length(azurerm_subnet.pods)

  subnet_id      = azurerm_subnet.pods[0].id
  nat_gateway_id = azurerm_nat_gateway.outbound[0].id
}

resource "azurerm_user_assigned_identity" "cluster" {
  count = local.has_network ? 1 : 0

  name                = "${var.name}-cluster"
  location            = azurerm_resource_group.this.location
  resource_group_name = azurerm_resource_group.this.name
  tags                = var.tags
}

resource "azurerm_role_assignment" "network" {
  count = local.has_network ? 1 : 0

  scope                = azurerm_virtual_network.this[0].id
  role_definition_name = "Network Contributor"
  principal_id         = azurerm_user_assigned_identity.cluster[0].principal_id
  principal_type       = "ServicePrincipal"
}
