variable "name" {
  description = "The cluster's name, which is also its DNS prefix."
  type        = string

  validation {
    condition     = can(regex("^[a-zA-Z0-9]([a-zA-Z0-9-]{0,52}[a-zA-Z0-9])?$", var.name))
    error_message = "Use up to 54 letters, digits and hyphens, with no hyphen at either end."
  }
}

variable "location" {
  description = "The Azure region, such as eastus."
  type        = string
}

variable "kubernetes_version" {
  description = "Such as 1.34 or 1.34.1."
  type        = string

  validation {
    condition     = can(regex("^v?\\d+\\.\\d+(\\.\\d+)?$", var.kubernetes_version))
    error_message = "Give a version such as 1.34 or 1.34.1."
  }
}

variable "resource_group_name" {
  description = "The resource group to create. The default is the cluster's name."
  type        = string
  default     = null
}

variable "system_pool" {
  description = "The VM size needs a cache or local disk that holds the ephemeral OS disk."
  type = object({
    node_count      = optional(number, 10)
    max_pods        = optional(number, 12)
    vm_size         = optional(string, "Standard_D8ds_v5")
    os_disk_size_gb = optional(number, 128)
  })
  default = {}
}

variable "network_plugin" {
  description = "azure for Azure CNI, or none to install a plugin such as Calico yourself."
  type        = string
  default     = "azure"

  validation {
    condition     = contains(["azure", "none"], var.network_plugin)
    error_message = "Choose azure or none."
  }
}

variable "outbound_ip_count" {
  description = "Public addresses of the NAT gateway."
  type        = number
  default     = 8

  validation {
    condition     = contains(range(1, 17), var.outbound_ip_count)
    error_message = "A NAT gateway has 1 to 16 addresses."
  }
}

variable "virtual_network" {
  description = "Set it, even to {}, for a virtual network with separate node and pod subnets. Otherwise AKS makes its own."
  type = object({
    address_space = optional(string, "10.128.0.0/9")
    node_cidr     = optional(string, "10.128.0.0/16")
    pod_cidr      = optional(string, "10.192.0.0/12")
  })
  default = null

  validation {
    condition     = var.virtual_network == null ? true : alltrue([for cidr in values(var.virtual_network) : can(cidrnetmask(cidr))])
    error_message = "Give IPv4 ranges such as 10.128.0.0/16."
  }
}

variable "tags" {
  description = "For every resource that takes tags."
  type        = map(string)
  default     = {}
}
