apiVersion: v2
name: tilegraph
description: Serves SpMM and graph neural networks from graphs that stay resident on GPUs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
