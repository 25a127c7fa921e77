"""The privacy budget of a table: the ledger of charges, and how ledgers share one budget."""
