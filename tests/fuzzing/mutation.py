def mutated(choice, data, tokens, times=(0, 0, 1, 1, 2, 5)):
    """Some stretches replaced by nothing, by noise, or by one of the format's own tokens."""
    data = bytearray(data)
    for _ in range(choice.choice(times)):
        at = choice.randrange(choice.choice([min(80, len(data)), len(data)]) + 1)
        new = choice.choice([b"", choice.choice(tokens), choice.randbytes(choice.randint(1, 4)), b"\xff" * 4])
        data[at : at + choice.choice([0, 1, len(new), len(new), 4, 1000])] = new
    return bytes(data)
