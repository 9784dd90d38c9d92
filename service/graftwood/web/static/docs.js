// The interactive docs. They use the dashboard's session, if there is one, and a real model's features.
const { url, csrf } = document.getElementById("docs").dataset;
const picker = document.getElementById("example"), status = picker.querySelector("[role=status]");
const PREDICT = "/api/v1/models/{name}/predict";
const SAMPLES = { numeric: 0, date: "2024-01-31", time: "12:00", duration: "0:30:00" };

const ui = SwaggerUIBundle({
  dom_id: "#docs",
  url,
  deepLinking: true,
  // It would put a link inside each route's button, which screen readers cannot reach.
  plugins: [({ React }) => ({ components: { DeepLink: ({ text }) => React.createElement("span", null, text) } })],
  defaultModelsExpandDepth: 0,
  showExtensions: true,
  tryItOutEnabled: true,
  validatorUrl: null, // The default would send the document's address to an outside site.
  showMutatedRequest: false, // The curl command is for copying, so it leaves the token out.
  requestInterceptor(request) {
    if (csrf) request.headers["X-CSRF-Token"] = csrf;
    return request;
  },
  onComplete: () => csrf && offerModels(),
});

async function read(path) {
  const key = ui.authSelectors.authorized().getIn(["bearer", "value"]);
  const response = await fetch(path, { headers: key ? { Authorization: `Bearer ${key}` } : {} });
  if (response.status === 401) throw new Error("Sign in to the dashboard, or press Authorize and give a key.");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

async function useModel(name) {
  try {
    const { features } = await read(`/api/v1/models/${encodeURIComponent(name)}/features`);
    const row = Object.fromEntries(features.map((each) => [each.name, each.values?.[0] ?? SAMPLES[each.type] ?? null]));
    const specification = await read(url), route = specification.paths[PREDICT];
    route.post.requestBody.content["application/json"].example = { rows: [row] };
    for (const parameter of route.parameters) if (parameter.name === "name") parameter.example = name;
    ui.specActions.updateSpec(JSON.stringify(specification));
    // A route that is already open keeps what its fields hold.
    ui.oas3Actions.setRequestBodyValue({ value: JSON.stringify({ rows: [row] }, null, 2), pathMethod: [PREDICT, "post"] });
    ui.specActions.changeParam([PREDICT, "post"], "name", "path", name);
    status.textContent = `The example under Predictions now asks ${name}.`;
  } catch (failure) {
    status.textContent = failure.message;
  }
}

async function offerModels() {
  const { items } = await read("/api/v1/models").catch(() => ({ items: [] })); // a predict key may not list them
  picker.querySelector("datalist").replaceChildren(...items.map(({ name }) => new Option(name)));
  const served = items.find(({ aliases }) => aliases.production);
  if (served && !picker.elements.model.value) useModel((picker.elements.model.value = served.name));
}

picker.onsubmit = (event) => {
  event.preventDefault();
  useModel(picker.elements.model.value.trim());
};
