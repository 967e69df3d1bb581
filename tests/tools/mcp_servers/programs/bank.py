"""The bank's tools as a server that opens its database as it is imported."""

import os
import sqlite3
import sys

import wire

db = sqlite3.connect(os.environ["BANK_DB"])
db.execute("PRAGMA foreign_keys = ON")


def get_wallet(wallet_id):
    return db.execute("SELECT * FROM wallets WHERE id = ?", (wallet_id,)).fetchone()


def pay(payer, payee, cents):
    if "--dies-of-rent" in sys.argv and cents == 70000:
        sys.exit("the vault is on fire")
    try:
        db.execute("UPDATE wallets SET cents = cents - ? WHERE id = ?", (cents, payer))
        db.execute("UPDATE wallets SET cents = cents + ? WHERE id = ?", (cents, payee))
        db.execute("INSERT INTO payments VALUES (NULL, ?, ?, ?)", (payer, payee, cents))
    except sqlite3.Error as error:
        db.rollback()
        return wire.Reply(error={"code": -32603, "message": str(error)})
    if "--forgets-to-commit" not in sys.argv:
        db.commit()
    return "done"


wire.serve(get_wallet, pay)
