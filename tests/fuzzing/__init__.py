"""A fuzzer for each part that reads raw bytes. `cases(choice)` yields whether each input was accepted."""

TARGETS = ("messages", "batches", "responses", "keys")
