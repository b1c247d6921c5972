gpuslice_folder(USES base model placement dialect kube http)
gpuslice_embed(kPageHtml page/index.html kPageStyle page/page.css kPageScript page/page.js)
