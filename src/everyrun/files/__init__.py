"""Reads the files that users write (text, YAML, CSV, Python), with errors that name the line."""

from everyrun.files.csv_reader import CsvRow, read_csv
from everyrun.files.fingerprint import changed_files, fingerprint, git_commit
from everyrun.files.text import missing_file, read_text, write_file
from everyrun.files.validation import Form, Json, OneOrMore, Text, as_json, validate
from everyrun.files.yaml_reader import Document, read_yaml

__all__ = [
    "CsvRow",
    "Document",
    "Form",
    "Json",
    "OneOrMore",
    "Text",
    "as_json",
    "changed_files",
    "fingerprint",
    "git_commit",
    "missing_file",
    "read_csv",
    "read_text",
    "read_yaml",
    "validate",
    "write_file",
]
