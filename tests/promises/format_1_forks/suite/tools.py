from everyrun import tool


@tool
def pay(db, payee: int, cents: int):
    """Pay from the customer's wallet into another."""
    print("paying", cents)
    db.execute("UPDATE wallets SET cents = cents - ? WHERE id = 1", (cents,))
    db.execute("UPDATE wallets SET cents = cents + ? WHERE id = ?", (cents, payee))
    db.execute("INSERT INTO payments VALUES (NULL, ?, ?)", (payee, cents))
    return "paid"
