from everyrun.suites.schemas import generate_schemas

for path, text in generate_schemas().items():
    path.write_text(text, encoding="utf-8")
