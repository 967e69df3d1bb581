from mailbox import Maildir
from typing import Literal

from maildir import find, snapshot

from everyrun import tool

Folder = Literal["inbox", "invoices", "trash"]


@tool
def list_messages(db: Maildir, folder: Folder) -> list[dict[str, object]]:
    """List the messages in a folder."""
    found = [each for each in snapshot(db)["messages"] if each["folder"] == folder]
    return sorted(found, key=lambda each: each["id"])


@tool
def move_message(db: Maildir, message_id: str, folder: Folder) -> str:
    """Move a message to another folder."""
    source, key = find(db, message_id)
    db.get_folder(folder).add(source[key])
    source.remove(key)
    return "moved"
