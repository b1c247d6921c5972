apiVersion: v2
name: gpuslice
description: GPU sharing for Kubernetes. Pods ask for part of a card and are placed card by card.
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [gpu, scheduler, device-plugin]
