gpuslice_folder(USES api base http kube report)
gpuslice_embed(kPageHtml page/index.html kPageStyle page/page.css kPageScript page/page.js
               kDrawScript page/draw.js kElementsScript page/elements.js)
