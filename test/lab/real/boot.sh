#!/bin/sh
# Usage: boot.sh FOLDER HOSTNAME COMMAND
# The first process of one machine. FOLDER is its disk. COMMAND runs there once containerd answers.
set -eu
cd "$1"
hostname "$2"

mkdir -p lib log bin sysctl
mount -n --bind lib /var/lib
mount -n --bind log /var/log
mkdir -p /run/containerd
mount -n -t tmpfs tmpfs /run/containerd

# Each hierarchy is mounted anew, so that the machine's own cgroup is its root.
mount -n -t sysfs -o ro sysfs /sys
mount -n -t tmpfs tmpfs /sys/fs/cgroup
cut -d: -f2 /proc/self/cgroup | grep . | while read -r controllers; do
  folder=/sys/fs/cgroup/${controllers#name=}
  case $controllers in name=*) controllers=none,$controllers ;; esac
  mkdir "$folder"
  mount -n -t cgroup -o "$controllers" cgroup "$folder"
done

# Only the network's sysctls belong to a namespace. A kubelet insists on setting six others, and gets copies of them.
for tree in fs kernel vm; do mount -n --bind -o ro /proc/sys/$tree /proc/sys/$tree; done
for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
  kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
  copy=sysctl/$(basename $name)
  cat /proc/sys/$name >"$copy"
  mount -n --bind "$copy" /proc/sys/$name
done
echo 1 >/proc/sys/net/ipv4/ip_forward
mount -n -o remount,bind,ro /
# A kubelet needs shared mounts. They were all made private with the namespace, so nothing propagates out of it.
mount -n --make-rshared /

for name in iptables ip6tables; do
  for suffix in "" -save -restore; do ln -sf "$(command -v xtables-nft-multi)" "bin/$name$suffix"; done
done
PATH=$PWD/bin:$PATH

containerd --config containerd.toml >log/containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.05; done
eval "$3"
