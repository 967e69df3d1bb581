"""Reads the files that users write, with errors that name the line, and loads their plug-ins."""

from everyrun.files.csv_reader import CsvRow, fold_name, near_name, read_csv
from everyrun.files.fingerprint import (
    SCRIPT_SUFFIXES,
    changed_files,
    changed_inputs,
    files_named_by,
    find_inputs,
    fingerprint,
    git_commit,
    is_setting,
    modules_run_by,
    source_files,
    stable_hash,
)
from everyrun.files.text import find_files, is_disk_full, missing_file, read_text, write_file
from everyrun.files.validation import (
    Form,
    Json,
    OneOrMore,
    Text,
    Words,
    as_json,
    text_or_mapping,
    validate,
    verify_command,
)
from everyrun.files.yaml_reader import (
    MAX_YAML_BYTES,
    YAML_LOADER,
    Document,
    WrittenFloat,
    bounded_events,
    plain_value,
    read_yaml,
)
