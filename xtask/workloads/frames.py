"""A day's orders through pandas: writes and parses CSV, joins, groups and sorts."""
import io

import numpy as np  # type: ignore[import-not-found]
import pandas as pd  # type: ignore[import-not-found, import-untyped]

ORDERS, CUSTOMERS = 900_000, 50_000

random = np.random.default_rng(0)
names = [f"customer-{n}" for n in range(CUSTOMERS)]
customers = pd.DataFrame({"customer": names, "region": random.integers(0, 40, CUSTOMERS)})
made = pd.DataFrame({"customer": random.choice(names, ORDERS), "price": random.random(ORDERS).round(2)})
orders = pd.read_csv(io.StringIO(made.to_csv(index=False))).merge(customers, on="customer")
orders["label"] = orders["customer"].str.upper() + "/" + orders["region"].astype(str)
totals = orders.groupby(["region", "customer"])["price"].agg(["sum", "mean", "max"])
dearest = orders.sort_values(["label", "price"]).drop_duplicates("label", keep="last")
for _, group in orders.groupby("region"):
    group.to_json(orient="records")
