# Measures the models in watch.yaml every night, commits the history, and publishes the site.
#
# Once, in the repository's settings:
# - Set the Actions variable EVERYRUN_GIT_URL to https://HOST/OWNER/everyrun@COMMIT.
# - Add the key as an Actions secret.
# - Under Pages, choose "GitHub Actions" as the source. A Pages site is usually public, even for a
#   private repository.
name: everyrun watch

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      new_baseline:
        description: Accept this run's level for MODEL on TRACK, a model, a track, or all
        required: false

permissions: {}

concurrency:
  group: everyrun-watch

jobs:
  measure:
    runs-on: ubuntu-latest
    timeout-minutes: 330
    permissions:
      contents: write
    env:
      CONFIG: @CONFIG@
      HISTORY: @HISTORY@
      PRIVATE: ${{ github.event.repository.private }}
    outputs:
      status: ${{ steps.watch.outputs.status }}
    steps:
      - uses: actions/checkout@v7
        with:
          # The branch as it is now, which a run that waited its turn would otherwise not see.
          ref: ${{ github.ref }}
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install
        env:
          EVERYRUN_GIT_URL: ${{ vars.EVERYRUN_GIT_URL }}
        # everyrun is not on PyPI, so a package of that name there would be somebody else's.
        run: |
          if [ -z "$EVERYRUN_GIT_URL" ]; then
            echo "::error::Set the repository variable EVERYRUN_GIT_URL to https://HOST/OWNER/everyrun@COMMIT."
            exit 1
          fi
          pip install "everyrun @ git+$EVERYRUN_GIT_URL"
      - name: Measure
        id: watch
        env:
          NEW_BASELINE: ${{ inputs.new_baseline }}
@KEYS@
        # Drift (1) and a night of gaps (3) are still committed and published. The last job fails.
        run: |
          status=0
          everyrun watch "$CONFIG" --max-time 5h --fail-on-drift \
            ${NEW_BASELINE:+--new-baseline "$NEW_BASELINE"} \
            > "$RUNNER_TEMP/watch.txt" 2> "$RUNNER_TEMP/errors.txt" || status=$?
          # A provider's message can quote a prompt or name an account, so a public log leaves it out.
          if [[ $PRIVATE == true || $status == 2 ]]; then cat "$RUNNER_TEMP/errors.txt" >&2; fi
          cat "$RUNNER_TEMP/watch.txt"
          sed 's/^/    /' "$RUNNER_TEMP/watch.txt" >> "$GITHUB_STEP_SUMMARY"
          echo "status=$status" >> "$GITHUB_OUTPUT"
          [[ $status == [013] ]]
      - name: Commit the history
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          git add -- "$HISTORY"
          git commit --message "Add a night to the everyrun history"
          git pull --rebase --autostash
          git push
      - uses: actions/upload-pages-artifact@v5
        with:
          path: @SITE@

  publish:
    needs: measure
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5

  alert:
    needs: measure
    if: needs.measure.outputs.status != '0'
    runs-on: ubuntu-latest
    steps:
      - run: |
          echo "::error::A model drifted, or nothing could be measured. See the run's summary."
          exit 1
