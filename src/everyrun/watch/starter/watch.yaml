# yaml-language-server: $schema=watch.schema.json
# Try it with: everyrun watch --dry-run

# Replace MODEL with each model to watch, as PROVIDER/NAME or PROVIDER/NAME@BASE_URL.
models:
  - MODEL

# For every model. Changing a setting starts the drift test's baseline afresh.
# temperature: 0
# reasoning_effort: low
# max_tokens: 2048

# Each is `builtin`, or a file of your own: .jsonl, .csv or .yaml.
tracks:
  capability: builtin
  injection: builtin
  judge: builtin

# Agent suites are tracked in the same way. They take many calls for each trial.
# suites: [retail]
# user_model: MODEL

history: history
site: site

# The history and the site hold ids and scores only. This adds prompts and replies.
publish_text: false
