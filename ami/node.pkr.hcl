variable "region" {
  type = string
}

variable "wheel" {
  type        = string
  description = "Gridburst's wheel, of the version that the service runs"
}

variable "subnets" {
  type        = list(string)
  description = "The address ranges that nodes start in, such as 10.1.0.0/22"
}

variable "site" {
  type        = string
  description = "A folder with the site's hosts and setup.sh, like ./site"
}

variable "extras" {
  type        = list(string)
  default     = []
  description = "The workloads to install: survey, train"

  validation {
    condition     = length([for extra in var.extras : extra if !contains(["survey", "train"], extra)]) == 0
    error_message = "The extras are survey and train."
  }
}

variable "architecture" {
  type    = string
  default = "amd64"

  validation {
    condition     = contains(["amd64", "arm64"], var.architecture)
    error_message = "The architecture is amd64 or arm64."
  }
}

variable "volume_gib" {
  type    = number
  default = 16
}

variable "build_subnet" {
  type        = string
  default     = null
  description = "The id of a public subnet to build in, if not one of the default VPC"
}

locals {
  upload = "/tmp/gridburst"
}

source "amazon-ebs" "node" {
  region        = var.region
  instance_type = var.architecture == "arm64" ? "c7g.large" : "c6a.large"
  ami_name      = "gridburst-node-${var.architecture}-${formatdate("YYYYMMDD-hhmmss", timestamp())}"

  source_ami_filter {
    owners      = ["136693071363"] # Debian
    filters     = { name = "debian-12-${var.architecture}-*" }
    most_recent = true
  }

  launch_block_device_mappings {
    device_name           = "/dev/xvda"
    volume_type           = "gp3"
    volume_size           = var.volume_gib
    encrypted             = true
    delete_on_termination = true
  }

  subnet_id                                 = var.build_subnet
  associate_public_ip_address               = true
  temporary_security_group_source_public_ip = true
  temporary_key_pair_type                   = "ed25519"
  ssh_username                              = "admin"
}

build {
  sources = ["source.amazon-ebs.node"]

  provisioner "shell" {
    inline = ["sudo cloud-init status --wait", "mkdir -p ${local.upload}/site"]
  }

  provisioner "file" {
    sources = [
      var.wheel,
      "${path.root}/../requirements.txt",
      "${path.root}/provision.sh",
      "${path.root}/install-agent.sh",
      "${path.root}/gridburst-node",
      "${path.root}/systemd",
    ]
    destination = "${local.upload}/"
  }

  provisioner "file" {
    source      = "${var.site}/"
    destination = "${local.upload}/site"
  }

  # One last command, since the script removes the user that Packer is logged in as.
  provisioner "shell" {
    execute_command  = "sudo env {{ .Vars }} sh -e {{ .Path }}"
    environment_vars = ["SUBNETS=${join(" ", var.subnets)}", "EXTRAS=${join(",", var.extras)}"]
    skip_clean       = true
    inline = [
      "cd ${local.upload}",
      "bash provision.sh ${basename(var.wheel)} requirements.txt site",
      "rm -rf ${local.upload} \"$0\"",
    ]
  }
}
