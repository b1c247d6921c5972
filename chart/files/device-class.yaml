# The class that a ResourceClaim names to get gpuslice's cards. The chart installs it with dra.enabled.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpuslice.io
spec:
  selectors:
    # On Kubernetes 1.34 the driver also lists placeholders, which have no model.
    - cel: {expression: 'device.driver == "gpuslice.io" && "model" in device.attributes["gpuslice.io"]'}
