# The provider checks the form of the ids that it is given, so the mocks return well-formed ones.
mock_provider "azurerm" {
  mock_resource "azurerm_virtual_network" {
    defaults = {
      id = "/subscriptions/00000000-0000-4000-8000-00000000000a/resourceGroups/big/providers/Microsoft.Network/virtualNetworks/big"
    }
  }

  mock_resource "azurerm_subnet" {
    defaults = {
      id = "/subscriptions/00000000-0000-4000-8000-00000000000a/resourceGroups/big/providers/Microsoft.Network/virtualNetworks/big/subnets/any"
    }
  }

  mock_resource "azurerm_nat_gateway" {
    defaults = {
      id = "/subscriptions/00000000-0000-4000-8000-00000000000a/resourceGroups/big/providers/Microsoft.Network/natGateways/big"
    }
  }

  mock_resource "azurerm_public_ip" {
    defaults = {
      id = "/subscriptions/00000000-0000-4000-8000-00000000000a/resourceGroups/big/providers/Microsoft.Network/publicIPAddresses/big"
    }
  }

  mock_resource "azurerm_user_assigned_identity" {
    defaults = {
      id           = "/subscriptions/00000000-0000-4000-8000-00000000000a/resourceGroups/big/providers/Microsoft.ManagedIdentity/userAssignedIdentities/big"
      principal_id = "00000000-0000-4000-8000-00000000000b"
    }
  }
}

variables {
  name               = "big"
  location           = "eastus"
  kubernetes_version = "v1.34"
}

run "defaults_suit_a_large_cluster" {
  command = plan

  assert {
    condition     = azurerm_kubernetes_cluster.this.sku_tier == "Standard" && azurerm_kubernetes_cluster.this.kubernetes_version == "1.34"
    error_message = "The cluster must be on the paid tier, at the chosen version."
  }

  assert {
    condition     = [azurerm_kubernetes_cluster.this.default_node_pool[0].node_count, azurerm_kubernetes_cluster.this.default_node_pool[0].max_pods] == [10, 12]
    error_message = "The system pool must have 10 nodes of 12 pods."
  }

  assert {
    condition     = azurerm_kubernetes_cluster.this.default_node_pool[0].os_disk_type == "Ephemeral"
    error_message = "The system pool must have ephemeral disks."
  }

  assert {
    condition     = azurerm_kubernetes_cluster.this.network_profile[0].network_plugin == "azure" && azurerm_kubernetes_cluster.this.network_profile[0].outbound_type == "managedNATGateway"
    error_message = "The cluster must use Azure CNI and a managed NAT gateway."
  }

  assert {
    condition     = azurerm_kubernetes_cluster.this.network_profile[0].nat_gateway_profile[0].managed_outbound_ip_count == 8
    error_message = "The gateway must have 8 addresses."
  }

  assert {
    condition     = length(azurerm_virtual_network.this) == 0
    error_message = "No network was asked for."
  }
}

run "own_network_has_two_subnets_behind_a_gateway" {
  command = plan

  variables {
    virtual_network = {}
  }

  assert {
    condition     = azurerm_subnet.nodes[0].address_prefixes[0] != azurerm_subnet.pods[0].address_prefixes[0]
    error_message = "Nodes and pods must have separate ranges."
  }

  assert {
    condition     = azurerm_kubernetes_cluster.this.default_node_pool[0].vnet_subnet_id != null && azurerm_kubernetes_cluster.this.default_node_pool[0].pod_subnet_id != null
    error_message = "The system pool must be in the subnets."
  }

  assert {
    condition     = azurerm_kubernetes_cluster.this.network_profile[0].outbound_type == "userAssignedNATGateway" && length(azurerm_nat_gateway_public_ip_association.outbound) == 8
    error_message = "The network must have its own gateway with 8 addresses."
  }
}

run "no_plugin_means_no_pod_subnet" {
  command = plan

  variables {
    virtual_network = {}
    network_plugin  = "none"
  }

  assert {
    condition     = azurerm_kubernetes_cluster.this.network_profile[0].network_plugin == "none" && azurerm_kubernetes_cluster.this.default_node_pool[0].pod_subnet_id == null
    error_message = "With no plugin there must be no pod subnet."
  }
}

run "bad_input_is_refused" {
  command = plan

  variables {
    network_plugin     = "calico"
    kubernetes_version = "latest"
    outbound_ip_count  = 17
  }

  expect_failures = [var.network_plugin, var.kubernetes_version, var.outbound_ip_count]
}
