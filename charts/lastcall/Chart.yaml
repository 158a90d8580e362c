apiVersion: v2
name: lastcall
description: Empties a Kubernetes node before AWS Auto Scaling takes its instance away
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
