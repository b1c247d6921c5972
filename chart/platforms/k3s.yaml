# k3s, with NVIDIA's container toolkit on the GPU nodes. See docs/tasks/platforms.md.

# k3s ships this RuntimeClass, and adds its handler if it finds NVIDIA's runtime when it starts.
runtimeClassName: nvidia
