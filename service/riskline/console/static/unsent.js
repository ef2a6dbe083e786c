// An edit that met a sign-in or a failure is there again when its writer goes back.
// Any other page of the lists or the policy means that the service had it.

{
  const key = `unsent ${document.body.dataset.person}`;
  const form = document.querySelector("[data-unsent]");
  const kept = JSON.parse(sessionStorage.getItem(key));
  sessionStorage.removeItem(key);

  if (form) {
    const place = form.getAttribute("action");
    // The version too, since the edit was made against that one.
    const fields = [...form.querySelectorAll("input, select, textarea")].filter(
      (field) => !["token", "nonce"].includes(field.name),
    );
    if (kept?.place === place && !document.querySelector("[data-answered]")) {
      for (const field of fields) field.value = kept.values[field.name] ?? field.value;
    }
    form.addEventListener("submit", () => {
      const values = Object.fromEntries(fields.map((field) => [field.name, field.value]));
      sessionStorage.setItem(key, JSON.stringify({ place, values }));
    });
  }
}
