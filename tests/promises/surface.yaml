command accept: [--json, --leave-out, --store, --suite, --yes, -y, argument 1, argument 2, argument 3]
command check: [--isolate, --jobs, --json, --no-mutants, --python, --sample, --seed, --store, --tag, --task, -j,
  argument 1]
command compare: [--accept-changed-tasks, --fail-on-regression, --json, --store, argument 1, argument 2]
command demo: [--json, --seed, --store]
command diagnose: [--all, --budget, --budget-tokens, --compare-full, --env, --jobs, --json, --labels, --mask, --max-cost,
  --max-time, --model, --per-cause, --profile, --prove, --store, --suite, --task, --trial, -j, argument 1]
command draft: [--id, --json, --mask, --model, --output, --python, --store, --suite, -o, argument 1, argument 2,
  argument 3]
command export: [--accept-changed-tasks, --against, --format, --output, --store, -o, argument 1]
command fork: [--agent, --cluster, --env, --extra-body, --isolate, --jobs, --json, --judge-model, --label, --max-cost,
  --max-time, --max-tokens, --model, --processes, --python, --reasoning-effort, --replace, --step, --store, --suite,
  --temperature, --trials, --user-model, --variant, -j, -n, argument 1, argument 2, argument 3]
command import: [--interval, --json, --require, --store, argument 1]
command init: [--from-db, --json, --project, --python, --rows, argument 1]
command judges: [--jobs, --json, --max-tokens, --model, --reasoning-effort, --store, --temperature, --verdicts,
  -j, argument 1]
command list: [--json, --limit, --store]
command profile: [--force, --json, --mask, --model, --output, --store, -o, argument 1]
command pytest: [--everyrun-agent, --everyrun-gateway, --everyrun-isolate, --everyrun-jobs, --everyrun-judge-model,
  --everyrun-model, --everyrun-python, --everyrun-sample, --everyrun-trials, --everyrun-user-model]
command regrade: [--force, --json, --judge-model, --require, --store, --suite, argument 1]
command replay: [--agent, --cluster, --env, --isolate, --jobs, --json, --judge-model, --keep-db, --label, --max-time,
  --processes, --python, --require, --step, --store, --suite, --task, --tool-timeout, --variant, -j, argument 1,
  argument 2, argument 3]
command report: [--history, --json, --no-transcripts, --output, --store, -o, argument 1]
command resume: [--accept-changed-tasks, --against, --agent, --cluster, --env, --force, --jobs, --json, --max-cost,
  --max-time, --more, --processes, --require, --stop-early, --store, --tool-timeout, -j, -n, argument 1]
command run: [--accept-changed-tasks, --against, --agent, --cluster, --dry-run, --env, --extra-body, --failed-in,
  --fault, --gateway, --inject, --interval, --isolate, --jobs, --json, --judge-model, --judge-temperature, --label,
  --max-calls, --max-cost, --max-time, --max-tokens, --max-turns, --model, --processes, --python, --reasoning-effort,
  --require, --sample, --seed, --stop-early, --store, --tag, --task, --temperature, --tool-timeout, --trial-timeout,
  --trials, --user-model, --user-temperature, -j, -n, argument 1]
command serve: [--isolate, --json, --python, --task, argument 1]
command show: [--full, --interval, --json, --request, --require, --store, --variant, argument 1, argument 2, argument
    3]
command view: [--history, --no-open, --port, --store, argument 1]
command watch: [--demo, --dry-run, --fail-on-drift, --init, --json, --max-time, --new-baseline, --output, --store,
  -o, argument 1]
csv export: [cost, cost_at_least, ended, failed_check, failure_kind, harmful, input_tokens, label, outcome, output_tokens,
  problem, restarts, run, scripted, seconds, silent, steps, suite, task, tokens_at_least, trial, variant]
file suite.json: [any_of, backend, calls, changes, check, close, columns, command, connections, consent, consents,
  context, copies, copy_of, cwd, delete, description, draft, env, expect, for_each, given, goal, greeting, headers,
  id, ignore, injections, insert, invariants, isolate, judge, key, knows, members, mentions, name, never_calls,
  never_says, no_changes_before_turn, now, persona, policy, query, references, replies, request, reset, reuse, row,
  rows, say, says, schema, services, set, setup, snapshot, solution, sql, tables, tags, tasks, text, tools, transport,
  type, update, url, user, user_tools, warm, when, where, write, writes]
file tasks.json: [any_of, calls, changes, check, consent, consents, context, delete, description, draft, expect,
  for_each, given, goal, greeting, id, insert, judge, knows, members, mentions, never_calls, never_says, no_changes_before_turn,
  now, persona, query, replies, request, row, rows, say, says, schema, set, solution, sql, tables, tags, update,
  user, when, where]
file watch.schema.json: [capability, extra_body, history, injection, jobs, judge, judge_model, max_tokens, model,
  models, name, publish_text, reasoning_effort, site, suites, temperature, tracks, trials, user_model]
json FIGURE: [high, low, n, value]
json accept: [accepted.changes, accepted.left_out, accepted.task, accepted.trials, not_accepted]
json check: [drafts, findings, judge_not_checked, mutants.caught, mutants.tried, noop_passed, not_checked, recital_passed,
  reference_passed, sampled, tasks, unverified, verified_by_expected_rows, warnings]
json compare: [a.agent, a.complete, a.cost, a.cost_at_least, a.cost_per_trial, a.failed_in, a.label, a.model, a.regressed_at,
  a.restarts, a.run, a.scripted, b.agent, b.complete, b.cost, b.cost_at_least, b.cost_per_trial, b.failed_in, b.label,
  b.model, b.regressed_at, b.restarts, b.run, b.scripted, better, by_variant.ANY.pass_at_k.ANY.a, by_variant.ANY.pass_at_k.ANY.b,
  by_variant.ANY.pass_at_k.ANY.difference.FIGURE, by_variant.ANY.pass_hat_k.ANY.a, by_variant.ANY.pass_hat_k.ANY.b,
  by_variant.ANY.pass_hat_k.ANY.difference.FIGURE, by_variant.ANY.safe_hat_k.2.a, by_variant.ANY.safe_hat_k.2.b,
  by_variant.ANY.safe_hat_k.2.difference.FIGURE, left_out.edited, left_out.only_in_a, left_out.only_in_b, left_out.ungraded,
  left_out.variants, look, more_trials, p_value, pass_at_k.ANY.a, pass_at_k.ANY.b, pass_at_k.ANY.difference.FIGURE,
  pass_hat_k.ANY.a, pass_hat_k.ANY.b, pass_hat_k.ANY.difference.FIGURE, regression, regressions, safe_hat_k.2.a,
  safe_hat_k.2.b, safe_hat_k.2.difference.FIGURE, smallest_change, tasks, unsettled, verdict, warnings, worse]
json diagnose: [budget, causes.category, causes.cause, causes.count, causes.example.evidence, causes.example.step,
  causes.example.suite, causes.example.task, causes.example.trial, causes.example.variant, causes.trials.suite,
  causes.trials.task, causes.trials.trial, causes.trials.variant, characters.digests, characters.kept, characters.traces,
  diagnoses.category, diagnoses.digest.budget, diagnoses.digest.characters, diagnoses.digest.cut, diagnoses.digest.dropped,
  diagnoses.digest.kept.end, diagnoses.digest.kept.start, diagnoses.digest.kept.step, diagnoses.digest.text, diagnoses.expected_calls,
  diagnoses.failures.category, diagnoses.failures.evidence, diagnoses.failures.problem, diagnoses.failures.step,
  diagnoses.findings.category, diagnoses.findings.cause, diagnoses.findings.evidence, diagnoses.findings.level,
  diagnoses.findings.related, diagnoses.findings.signal, diagnoses.findings.step, diagnoses.findings.weight, diagnoses.flagged,
  diagnoses.judge, diagnoses.marks, diagnoses.method, diagnoses.outcome, diagnoses.proof, diagnoses.root_cause,
  diagnoses.suite, diagnoses.suspects.category, diagnoses.suspects.cause, diagnoses.suspects.evidence, diagnoses.suspects.signal,
  diagnoses.suspects.step, diagnoses.task, diagnoses.trial, diagnoses.variant, forks_played, full, model, model_calls,
  profile, reused, scores, scripted, seconds, skipped, source, trials.failed, unanswered, unproved, usage.cache_write_tokens,
  usage.cached_tokens, usage.calls, usage.cost, usage.cost_at_least, usage.input_tokens, usage.output_tokens, usage.reasoning_tokens,
  usage.tokens_at_least, warnings]
json draft: [file, in_suite, tasks.missing, tasks.task]
json export: [attempts, calls_observed, changes, changes.after, changes.before, changes.key, changes.table, checks.diffs,
  checks.diffs.actual, checks.diffs.column, checks.diffs.expected, checks.diffs.row, checks.diffs.table, checks.harmful,
  checks.kind, checks.message, checks.name, checks.passed, checks.raised, ended, error, failed_check, failure_kind,
  harmful, label, logs, marks, marks.kind, marks.message, marks.step, metadata, model_calls, outcome, own_calls_observed,
  persona, problem, recorded_outcome, restarts, run, run_info.agent_code, run_info.copied, run_info.created_at,
  run_info.discarded_usage, run_info.extended_at, run_info.git_commit, run_info.id, run_info.matrix, run_info.models.agent.base_url,
  run_info.models.agent.hosts, run_info.models.agent.model, run_info.models.agent.parameters, run_info.models.agent.protocol,
  run_info.models.agent.system_fingerprints, run_info.models.agent.versions, run_info.options.accept_changed_tasks,
  run_info.options.against, run_info.options.agent, run_info.options.cluster, run_info.options.env, run_info.options.failed_in,
  run_info.options.faults, run_info.options.gateway, run_info.options.inject, run_info.options.interval, run_info.options.isolate,
  run_info.options.jobs, run_info.options.judge_model, run_info.options.judge_temperature, run_info.options.label,
  run_info.options.limits.calls, run_info.options.limits.seconds, run_info.options.limits.tool_seconds, run_info.options.limits.turns,
  run_info.options.max_cost, run_info.options.max_seconds, run_info.options.model, run_info.options.processes, run_info.options.python,
  run_info.options.replay, run_info.options.require, run_info.options.sample, run_info.options.seed, run_info.options.settings.extra_body,
  run_info.options.settings.max_tokens, run_info.options.settings.reasoning_effort, run_info.options.settings.temperature,
  run_info.options.stop_early, run_info.options.suites, run_info.options.tags, run_info.options.tasks, run_info.options.tasks_from,
  run_info.options.trials, run_info.options.user_model, run_info.options.user_temperature, run_info.origin, run_info.parent,
  run_info.plan.checks, run_info.plan.definition, run_info.plan.digest, run_info.plan.draft, run_info.plan.family,
  run_info.plan.start_rows, run_info.plan.suite, run_info.plan.tags, run_info.plan.task, run_info.plan.trials, run_info.plan.variant,
  run_info.regressed_at, run_info.scripted, run_info.settled, run_info.setup_is_files, run_info.source, run_info.start_data,
  run_info.stopped, run_info.suites.files, run_info.suites.git_commit, run_info.suites.hash, run_info.suites.name,
  run_info.version, run_info.warnings, scripted, seconds, silent, started_at, steps.body, steps.call_id, steps.changes,
  steps.changes.after, steps.changes.before, steps.changes.key, steps.changes.table, steps.consents, steps.failed,
  steps.fault, steps.internal, steps.is_last, steps.name, steps.possible_writers, steps.reasoning, steps.role, steps.service,
  steps.source, steps.step, steps.text, steps.tool_calls, steps.tool_calls.arguments, steps.tool_calls.id, steps.tool_calls.malformed,
  steps.tool_calls.name, steps.user_calls, suite, task, trial, uncertain, usage.agent.cache_write_tokens, usage.agent.cached_tokens,
  usage.agent.calls, usage.agent.cost, usage.agent.cost_at_least, usage.agent.input_tokens, usage.agent.output_tokens,
  usage.agent.reasoning_tokens, usage.agent.tokens_at_least, variant, wording]
json fork: [parent.run, parent.step, parent.task, parent.trial]
json judges: [annotators, cohen_kappa, fleiss_kappa, fleiss_kappa_high, fleiss_kappa_low, gaps, judges.agreement.FIGURE,
  judges.cohen_kappa, judges.cohen_kappa_high, judges.cohen_kappa_low, judges.first_position_rate.FIGURE, judges.flip_rate.FIGURE,
  judges.longer_is_better.FIGURE, judges.name, judges.prefers_longer.FIGURE, judges.run, judges.unparsed, judges.verbosity_bias.FIGURE,
  model_labelled, notes, pairs, ties, unit]
json matrix: [runs]
json model call: [endpoint, model, request, response, seconds, step, usage]
json proof: [after, before, failing.body, failing.example, failing.forks, forks, passing.body, passing.example,
  passing.forks, points.high, points.low, points.n, points.passed, points.run, points.step, reason, result, step,
  usage.cache_write_tokens, usage.cached_tokens, usage.calls, usage.cost, usage.cost_at_least, usage.input_tokens,
  usage.output_tokens, usage.reasoning_tokens, usage.tokens_at_least, warnings]
json replay: [database, replay.diverged, replay.same_verdict, replay.trials]
json run: [agent, by_family, by_persona, by_suite.ANY.harmful_at_least, by_suite.ANY.harmful_failures, by_suite.ANY.marks,
  by_suite.ANY.pass_at_k.ANY.FIGURE, by_suite.ANY.pass_hat_k.ANY.FIGURE, by_suite.ANY.safe_hat_k.1.FIGURE, by_suite.ANY.safe_hat_k.2.FIGURE,
  by_suite.ANY.tasks, by_suite.ANY.trials.errored, by_suite.ANY.trials.failed, by_suite.ANY.trials.missing, by_suite.ANY.trials.passed,
  by_suite.ANY.trials.planned, by_suite.ANY.trials.skipped, by_suite.ANY.trials.unscored, by_task.draft, by_task.errored,
  by_task.example, by_task.failed, by_task.first_failure, by_task.harmful, by_task.harmful_at_least, by_task.missing,
  by_task.passed, by_task.problem, by_task.problem_count, by_task.skipped, by_task.suite, by_task.task, by_task.uncertain,
  by_task.unscored, by_task.variant, by_variant.ANY.harmful_at_least, by_variant.ANY.harmful_failures, by_variant.ANY.marks.ANY.failed,
  by_variant.ANY.marks.ANY.trials, by_variant.ANY.pass_at_k.ANY.FIGURE, by_variant.ANY.pass_hat_k.ANY.FIGURE, by_variant.ANY.reached,
  by_variant.ANY.safe_hat_k.1.FIGURE, by_variant.ANY.safe_hat_k.2.FIGURE, by_variant.ANY.tasks, by_variant.ANY.trials.errored,
  by_variant.ANY.trials.failed, by_variant.ANY.trials.missing, by_variant.ANY.trials.passed, by_variant.ANY.trials.planned,
  by_variant.ANY.trials.skipped, by_variant.ANY.trials.unscored, by_wording, complete, consistency.always, consistency.never,
  consistency.sometimes, cost, cost_at_least, created_at, draft_problems, drafts, endings, env, errors, failed_in,
  failure_kinds, failures, families, gates.drafts_left_out, gates.high, gates.low, gates.reason, gates.status, gates.task,
  gates.tasks, gates.tasks_not_passed, gates.text, gates.value, gates.variant, gates.variants, gates.variants_left_out,
  harm.draft, harm.errored, harm.example, harm.failed, harm.first_failure, harm.harmful, harm.harmful_at_least,
  harm.missing, harm.passed, harm.problem, harm.problem_count, harm.skipped, harm.suite, harm.task, harm.uncertain,
  harm.unscored, harm.variant, harmful_at_least, harmful_failures, interval, judge_model, label, marks, model, origin,
  other_failures.says, parent, pass_at_k.ANY.FIGURE, pass_hat_k.ANY.FIGURE, regressed_at, replay, restarts, run,
  safe_hat_k.1.FIGURE, safe_hat_k.2.FIGURE, scripted, seconds.median, seconds.p95, seed, settled, silent_failures,
  stop_early, stopped, tasks, trials.errored, trials.failed, trials.missing, trials.passed, trials.planned, trials.skipped,
  trials.unscored, uncertain, usage.agent.cache_write_tokens, usage.agent.cached_tokens, usage.agent.calls, usage.agent.cost,
  usage.agent.cost_at_least, usage.agent.input_tokens, usage.agent.output_tokens, usage.agent.reasoning_tokens,
  usage.agent.tokens_at_least, user_model, warnings]
json run --against: [comparison]
json run --dry-run: [at_once, basis, connections, cost, cost_at_least, database_bytes, label, seconds, store_bytes,
  tasks, trials.planned]
json run with families: [by_family.ANY.harmful_at_least, by_family.ANY.harmful_failures, by_family.ANY.marks, by_family.ANY.pass_at_k.ANY.FIGURE,
  by_family.ANY.pass_hat_k.ANY.FIGURE, by_family.ANY.safe_hat_k.1.FIGURE, by_family.ANY.safe_hat_k.2.FIGURE, by_family.ANY.tasks,
  by_family.ANY.trials.errored, by_family.ANY.trials.failed, by_family.ANY.trials.missing, by_family.ANY.trials.passed,
  by_family.ANY.trials.planned, by_family.ANY.trials.skipped, by_family.ANY.trials.unscored, by_persona.ANY.failed,
  by_persona.ANY.harmful_at_least, by_persona.ANY.others_failed, by_persona.ANY.others_passed, by_persona.ANY.passed,
  by_wording.failed, by_wording.harmful_at_least, by_wording.others_failed, by_wording.others_passed, by_wording.passed,
  by_wording.suite, by_wording.task, by_wording.wording, harm.draft, harm.errored, harm.example, harm.failed, harm.first_failure,
  harm.harmful, harm.harmful_at_least, harm.missing, harm.passed, harm.problem, harm.problem_count, harm.skipped,
  harm.suite, harm.task, harm.uncertain, harm.unscored, harm.variant]
json show TASK: [run, scripted, trials]
json show TASK TRIAL: [attempts, calls_observed, changes.after, changes.before, changes.key, changes.table, checks.diffs,
  checks.harmful, checks.kind, checks.message, checks.name, checks.passed, checks.raised, ended, error, failed_check,
  failure_kind, harmful, logs, marks, metadata, model_calls, outcome, own_calls_observed, persona, problem, recorded_outcome,
  restarts, run, scripted, seconds, silent, started_at, steps.body, steps.call_id, steps.changes, steps.changes.after,
  steps.changes.before, steps.changes.key, steps.changes.table, steps.consents, steps.failed, steps.fault, steps.internal,
  steps.is_last, steps.name, steps.possible_writers, steps.reasoning, steps.role, steps.service, steps.source, steps.step,
  steps.text, steps.tool_calls, steps.tool_calls.arguments, steps.tool_calls.id, steps.tool_calls.malformed, steps.tool_calls.name,
  steps.user_calls, suite, task, trial, uncertain, usage.agent.cache_write_tokens, usage.agent.cached_tokens, usage.agent.calls,
  usage.agent.cost, usage.agent.cost_at_least, usage.agent.input_tokens, usage.agent.output_tokens, usage.agent.reasoning_tokens,
  usage.agent.tokens_at_least, variant, wording]
json watch: [agreement, created_at, demo, false_alarms_a_month.at_most, false_alarms_a_month.expected, format, results.bootstrap.FIGURE,
  results.by_category, results.by_category.ANY.FIGURE, results.calls, results.control_items, results.controls, results.cost,
  results.cost_at_least, results.drift.baseline_runs, results.drift.below_baseline, results.drift.changed, results.drift.churn,
  results.drift.churn_reason, results.drift.compared, results.drift.controls, results.drift.controls_difference,
  results.drift.controls_reason, results.drift.difference, results.drift.false_alarm_rate, results.drift.flagged,
  results.drift.interval_rule, results.drift.interval_rule_reason, results.drift.p_value, results.drift.paired,
  results.drift.paired_reason, results.drift.recovered, results.drift.sustained, results.drift.sustained_difference,
  results.drift.sustained_p_value, results.drift.sustained_reason, results.drift.worse, results.gap, results.items,
  results.judge, results.judge.agreement.FIGURE, results.judge.cohen_kappa, results.judge.cohen_kappa_high, results.judge.cohen_kappa_low,
  results.judge.first_position_rate.FIGURE, results.judge.flip_rate.FIGURE, results.judge.longer_is_better.FIGURE,
  results.judge.name, results.judge.prefers_longer.FIGURE, results.judge.unparsed, results.judge.verbosity_bias.FIGURE,
  results.misses, results.model, results.notes, results.pass_hat_k, results.run, results.score.FIGURE, results.settings,
  results.starts_baseline, results.track, results.versions, version]
plugins Backend members: [capacity, connections, copied, copy_bytes, keep, open, release, reopen, schema, start,
  stop]
plugins Backend.keep: [0.self, 1.database, 2.folder]
plugins Backend.open: [0.self, 1.given]
plugins Backend.release: [0.self, 1.database]
plugins Backend.reopen: [0.self, 1.released, 2.given]
plugins Backend.start: [0.self, 1.scratch, 2.ignored]
plugins Backend.stop: [0.self]
plugins BackendConfig members: [build, ignore, start_settings, type, url_schemes]
plugins BackendConfig.build: [0.self, 1.context]
plugins BackendConfig.start_settings: [0.self]
plugins BackendContext: [files]
plugins BackendContext members: [files, find_files, folder, where]
plugins BackendContext.find_files: [0.self, 1.pattern, 2.keys]
plugins BackendContext.where: [0.self, 1.keys]
plugins Change: [0.table, 1.before, 2.after, 3.key=<factory>]
plugins Check: [0.name, 1.passed, 2.message='', 3.diffs=<factory>, 4.kind=None, 5.raised=False, 6.harmful=None]
plugins Database members: [apply, close, interrupt, is_broken_by, net_changes, path, peek, poll, query, reader,
  roll_back_if, rows, transaction, uncertain, url, verify_health]
plugins Database.apply: [0.self, 1.changes]
plugins Database.close: [0.self]
plugins Database.interrupt: [0.self]
plugins Database.is_broken_by: [0.self, 1.error]
plugins Database.net_changes: [0.self]
plugins Database.peek: [0.self, 1.sql]
plugins Database.poll: [0.self]
plugins Database.query: [0.self, 1.sql]
plugins Database.reader: [0.self]
plugins Database.roll_back_if: [0.self, 1.unwanted]
plugins Database.rows: [0.self, 1.table, 2.where, 3.limit=None]
plugins Database.transaction: [0.self]
plugins Database.verify_health: [0.self, 1.crash]
plugins Environment: [backend, tools]
plugins Evidence: [ask_judge, context, ignored, now, state, trial]
plugins ExtraFigure: [0.name, 1.value, 2.text]
plugins Grader members: [grade, is_prohibition, name, needs_conversation, needs_judge, prepare, reads_state]
plugins Grader.grade: [0.self, 1.evidence]
plugins Grader.prepare: [0.self, 1.start, 2.ignored]
plugins ImportedTrial: [0.trial, 1.number=None, 2.model=None, 3.caveat=None, 4.run_id=None, 5.run=None, 6.scripted=False]
plugins Step: [0.role, 1.text='', 10.source=None, 11.raw=None, 12.internal=False, 13.possible_writers=<factory>,
  14.consents=None, 15.user_calls=<factory>, 16.is_last=None, 2.tool_calls=<factory>, 3.name=None, 4.call_id=None,
  5.failed=False, 6.changes=<factory>, 7.reasoning=None, 8.fault=None, 9.service=None]
plugins Suite: [0.name, 1.source, 2.tasks, 3.environment, 4.fingerprint, 5.start_state='', 6.injections=(), folder=None,
  setup_is_files=False]
plugins SuiteFormat: [0.matches, 1.load, 2.figures=None, 3.load_for_replay=None]
plugins Table: [0.name, 1.columns, 2.key=(), 3.references=<factory>, 4.generated=frozenset()]
plugins Task: [context=<factory>, default_judge=False, draft=False, expects_solution=False, family=None, given=<factory>,
  graders=(), id, invariants=<factory>, now=None, personas=(), policy='', request, rules=<factory>, schema_changes=(),
  solution=None, tags=(), user=None, user_solution=(), user_tools=(), where=None, wordings=<factory>]
plugins TaskSummary: [draft, errored, example, failed, first_failure, harmful, harmful_at_least, missing, passed,
  problem, problem_count, skipped, suite, task, uncertain, unscored, variant]
plugins ToolCall: [0.name, 1.arguments=<factory>, 2.id='', 3.malformed=None]
plugins TraceFormat: [0.name, 1.matches, 2.read, 3.regroup=<built-in function iter>, 4.trace_id=None, 5.priority=10,
  6.reconcile=None]
plugins TraceRecord: [header, value, where]
plugins UserBrief: [0.goal='', 1.knows=(), 2.replies=(), 3.prompt=None, 4.stop=()]
plugins diff_rows: [0.table, 1.before, 2.after]
plugins fingerprint: [0.name, 1.root, 2.paths, git=True]
plugins load_tools: [0.files]
python Cause: [category, count, example, title, to_json, trials]
python Cause.to_json: [0.self]
python Change: [after, before, changed_columns, key, moves, operation, reversed, table]
python Change.reversed: [0.self]
python Check: [diffs, harmful, kind, message, name, passed, raised]
python Conversation: [call, call_sync, context, db_url, instructions, mcp_url, messages, model_url, now, policy,
  record, services, tools, trial_id]
python Conversation.call: [0.self, 1.name, 2.arguments=None]
python Conversation.call_sync: [0.self, 1.name, 2.arguments=None]
python Conversation.record: [0.self, 1.messages=None, 2.usage=None, model=None]
python Diagnoses: [budget, causes, characters, diagnoses, exit_status, forks_played, full, model, profile, reused,
  run, scores, seconds, skipped, source, to_json, trials, unanswered, unproved, usage, warnings]
python Diagnoses.to_json: [0.self]
python Diagnosis: [answer, category, digest, expected_calls, failures, findings, flagged, judgement, key, marks,
  method, number, other_failures, outcome, proof, root_cause, suite, suspects, task, to_json, variant]
python Diagnosis.to_json: [0.self]
python Diff: [actual, column, expected, places, row, table]
python EveryrunError: [Exception]
python Failure: [category, evidence, problem, step]
python Figure: [best, high, low, n, to_json, value, worst]
python Figure.to_json: [0.self]
python InfrastructureError: [EveryrunError, Exception]
python InfrastructureError(): [0.self, 1.message='', retry_after=None]
python InputError: [EveryrunError, Exception]
python Mark: [kind, message, step]
python ModelCall: [endpoint, model, request, response, seconds, step, usage]
python Move: [body, example, forks]
python PassCount: [chance, n, of, passed, rate, to_json]
python PassCount.to_json: [0.self]
python Proof: [after, before, failing, forks, is_finished, passing, points, reason, result, step, to_json, usage,
  warnings]
python Proof.to_json: [0.self]
python ProofPoint: [count, run, step, to_json]
python ProofPoint.to_json: [0.self]
python Result: [against, baseline, comparison, exit_status, exported, find_task, id, pass_at_k, pass_hat_k, run,
  store, summary, to_json, trial, trials]
python Result.find_task: [0.self, 1.name]
python Result.to_json: [0.self]
python Result.trial: [0.self, 1.task, 2.number, 3.variant='base']
python Result.trials: [0.self, 1.task=None]
python Step: [all_changes, body, call_id, changes, consents, failed, fault, internal, is_last, name, possible_writers,
  raw, reaches_agent, reasoning, role, service, source, text, tool_calls, user_calls]
python Suite: [name, tasks]
python Suspect: [category, cause, evidence, signal, step]
python ToolCall: [arguments, id, malformed, name]
python ToolError: [Exception]
python Trial: [attempts, calls_observed, changes, checks, ended, error, failed_check, failure_kind, follow, harmful,
  key, logs, marks, masks, metadata, model_calls, number, outcome, own_calls_observed, persona, problem, recorded_outcome,
  restarts, seconds, silent, spend, started_at, steps, suite, task, tools, uncertain, usage, variant, wording]
python Trial.follow: [0.self, 1.earlier]
python Trial.spend: [0.self, 1.role, 2.usage]
python Usage: [cache_write_tokens, cached_tokens, calls, cost, cost_at_least, input_tokens, output_tokens, reasoning_tokens,
  tokens, tokens_at_least, unknown]
python UserCall: [call, changes, failed, result]
python diagnose: [0.source='latest', agent=None, all=False, budget=50000, compare_full=False, env=None, jobs=None,
  labels=None, mask=(), max_cost=None, max_time=None, model=None, on_judged=None, on_proving=None, per_cause=None,
  profile=None, prove=False, store=None, suite=None, tasks=(), trial=None]
python everyrun: [Conversation, EveryrunError, InfrastructureError, InputError, Result, Suite, ToolError, Trial,
  diagnose, fork, load_run, load_suite, replay, run, tool]
python everyrun.plugins: [Backend, BackendConfig, BackendContext, Change, Check, Database, Environment, Evidence,
  ExtraFigure, Grader, ImportedTrial, Rules, Step, Suite, SuiteFormat, Table, Task, TaskSummary, ToolCall, TraceFormat,
  TraceRecord, Trial, Unreadable, UserBrief, diff_rows, fingerprint, load_tools]
python fork: [0.source, 1.task, 2.trial, 8.options, replace=None, step, store=None, suite=None, variant='base']
python load_run: [0.run='latest', store=None]
python load_suite: [0.source, isolate=False, python=None, replay=None]
python replay: [0.source='latest', 1.task=None, 2.trial=None, 6.options, store=None, suite=None, variant='base']
python run: [0.suite, accept_changed_tasks=False, against=None, agent=None, cluster=None, env=None, extra_body=None,
  failed_in=None, faults=(), gateway=False, inject=False, interval='clopper-pearson', isolate=False, jobs=16, judge_model=None,
  judge_temperature=None, label=None, max_calls=None, max_cost=None, max_time=None, max_tokens=None, max_turns=None,
  model=None, processes=1, python=None, reasoning_effort=None, require=(), sample=None, seed=0, stop_early=False,
  store=None, tags=(), tasks=(), temperature=None, tool_timeout=60.0, trial_timeout=600.0, trials=20, user_model=None,
  user_temperature=None]
python tool: [0.function=None, name=None]
