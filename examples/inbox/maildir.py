"""All that everyrun needs to know about the system: how to reset it, read it and write to it."""

from mailbox import Maildir, MaildirMessage

FOLDERS = ("inbox", "invoices", "trash")
START = [
    {"id": "m1", "sender": "billing@paper.example", "subject": "Invoice 2041"},
    {"id": "m2", "sender": "news@paper.example", "subject": "Our spring offers"},
    {"id": "m3", "sender": "billing@power.example", "subject": "Invoice for February"},
]


def reset(folder):
    db = Maildir(folder / "mail")
    for name in FOLDERS:
        db.add_folder(name)
    for record in START:
        deliver(db, record)
    return db


def snapshot(db):
    return {
        "messages": [
            {
                "id": message["Message-ID"],
                "folder": name,
                "sender": message["From"],
                "subject": message["Subject"],
                "flagged": "F" in message.get_flags(),
            }
            for name in FOLDERS
            for message in db.get_folder(name)
        ]
    }


def write(db, change):
    if change.before:
        folder, key = find(db, change.before["id"])
        folder.remove(key)
    if change.after:
        deliver(db, change.after)


def find(db, message_id):
    for folder in map(db.get_folder, FOLDERS):
        for key, message in folder.items():
            if message["Message-ID"] == message_id:
                return folder, key
    raise LookupError(f"There is no message {message_id}.")


def deliver(db, record):
    message = MaildirMessage()
    message["Message-ID"] = record["id"]
    message["From"] = record["sender"]
    message["Subject"] = record["subject"]
    message.set_subdir("cur")
    message.set_flags("F" if record.get("flagged") else "")
    db.get_folder(record.get("folder", "inbox")).add(message)
