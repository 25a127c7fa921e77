"""Where definitions, batch ids and tallies are kept. `opening.open_store` gives one."""
