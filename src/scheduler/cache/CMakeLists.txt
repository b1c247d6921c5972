gpuslice_folder(USES api api/fields base kube model placement/fit placement/plan report report/pending)
