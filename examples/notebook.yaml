# A Jupyter notebook with 4 GiB of a card. Its log has the login link, which this command makes reachable:
#   kubectl port-forward jupyter 8888
apiVersion: v1
kind: Pod
metadata:
  name: jupyter
spec:
  containers:
    - name: jupyter
      image: tensorflow/tensorflow:2.18.0-gpu-jupyter
      ports:
        - containerPort: 8888
      resources:
        limits:
          gpuslice.io/memory: 4Gi
          gpuslice.io/gpus: 1
