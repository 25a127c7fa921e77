"""Prints a made-up table of 20,000 people as CSV. Another seed, as the argument, gives others."""

import math
import random
import sys

dice = random.Random(int(sys.argv[1]) if sys.argv[1:] else 1)
print("Id,Name,Age,Sex,Town,Smoker,Illness,Weight,Height")
for number in range(1, 20_001):
    age, sex = int(dice.triangular(18, 95, 30)), dice.choice(["female", "male"])
    town = dice.choices(["Northby", "Eastby", "Southby", "Westby"], [5, 3, 2, 1])[0]
    smoker = dice.choices(["yes", "no", ""], [20, 75, 5])[0]
    height, build = dice.gauss(177 if sex == "male" else 164, 7), dice.gauss(26, 4)
    odds = [1, 1.5 if smoker == "yes" else 0.05, math.exp((age - 65) / 8 + (build - 26) / 4)]
    illness = dice.choices(["none", "asthma", "diabetes"], odds)[0]
    weight = build * (height / 100) ** 2
    print(
        f"{number},Person {number},{age},{sex},{town},{smoker},{illness},{weight:.1f},{height:.0f}"
    )
