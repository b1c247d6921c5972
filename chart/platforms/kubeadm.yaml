# kubeadm, with NVIDIA's container toolkit as the runtime handler nvidia. See docs/tasks/platforms.md.

# Create this RuntimeClass first. Set the value to "" if NVIDIA's runtime is the nodes' default runtime.
runtimeClassName: nvidia
