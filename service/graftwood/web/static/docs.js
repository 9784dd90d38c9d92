SwaggerUIBundle({
  dom_id: "#docs",
  url: document.getElementById("docs").dataset.url,
  deepLinking: true,
  defaultModelsExpandDepth: 0,
  showExtensions: true,
  tryItOutEnabled: true,
  validatorUrl: null, // The default would send the document's address to an outside site.
});
