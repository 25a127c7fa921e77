"""Prints a made-up table of 20,000 people as CSV, for trying `hushtally table`."""

import random

dice = random.Random(1)
print("Id,Name,Age,Sex,Town,Smoker,Illness,Weight,Height")
for number in range(1, 20_001):
    age, sex = int(dice.triangular(18, 95, 30)), dice.choice(["female", "male"])
    town = dice.choices(["Northby", "Eastby", "Southby", "Westby"], [5, 3, 2, 1])[0]
    smoker = dice.choices(["yes", "no", ""], [20, 75, 5])[0]
    illness = dice.choices(
        ["none", "asthma", "diabetes"], [80, 15 if smoker == "yes" else 5, age / 4]
    )[0]
    height = dice.gauss(177 if sex == "male" else 164, 7)
    weight = dice.gauss(26, 4) * (height / 100) ** 2
    print(
        f"{number},Person {number},{age},{sex},{town},{smoker},{illness},{weight:.1f},{height:.0f}"
    )
