"""Prints a made-up log of 200,000 events as CSV, for `hushtally replay`."""

import random

dice, SIZE = random.Random(1), 200_000
fonts = ["Futura", "Garamond", "Optima", "Rockwell", *(f"Font {n}" for n in range(500))]
products = [f"product-{n}" for n in range(50_000)]
columns = (
    [round(dice.lognormvariate(6, 0.5)) for _ in range(SIZE)],
    dice.choices(products, [1 / rank**1.1 for rank in range(1, len(products) + 1)], k=SIZE),
    dice.choices(fonts, [1 / rank**1.5 for rank in range(1, len(fonts) + 1)], k=SIZE),
)
print("ms,product,font")
for row in zip(*columns, strict=True):
    print(*row, sep=",")
