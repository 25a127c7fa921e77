"""Prints 20,000 made-up shopping baskets, one a line, of the items in groceries.txt."""

import random
from pathlib import Path

dice = random.Random(1)
items = Path(__file__).with_name("groceries.txt").read_text().splitlines()
goes_with = {"bread": "butter", "pasta": "tomato sauce", "coffee": "milk"}
for _ in range(20_000):
    basket = dice.choices(items, [1 / (place + 2) for place in range(len(items))], k=3)
    basket += [goes_with[item] for item in basket if item in goes_with and dice.random() < 0.6]
    print(*dict.fromkeys(basket), sep=",")
