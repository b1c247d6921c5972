# Two replicas of a model server, each with 6 GiB of a card, and on different nodes where that is possible.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference-server
spec:
  replicas: 2
  selector:
    matchLabels: {app: inference-server}
  template:
    metadata:
      labels: {app: inference-server}
      annotations:
        gpuslice.io/use-models: L4, A10, A10G
        gpuslice.io/node-policy: spread
    spec:
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.11.0
          # vLLM sees the share as the whole card, and sizes its cache to that.
          args: [--model, Qwen/Qwen2.5-0.5B-Instruct]
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          resources:
            limits:
              gpuslice.io/memory: 6Gi
              gpuslice.io/gpus: 1
              gpuslice.io/compute: 25
---
apiVersion: v1
kind: Service
metadata:
  name: inference-server
spec:
  selector: {app: inference-server}
  ports:
    - port: 8000
