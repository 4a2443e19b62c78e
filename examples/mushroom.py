"""Tell poisonous mushrooms by Hamming distance. The published accuracy is 0.9975382.

python examples/mushroom.py [FOLDER with mushroom.csv]

The data are J. Schlimmer's, from the UCI Machine Learning Repository.
"""

import pandas as pd
import sources
from sklearn.datasets import fetch_openml
from sklearn.model_selection import train_test_split

from nearkin import KNeighborsClassifier

path = sources.local("mushroom.csv")
table = pd.read_csv(path) if path else fetch_openml(data_id=24).frame.astype(object).fillna("?")
edibility = table.pop("class")

# The study one-hot encodes the letters. Hamming distance also takes them as they are.
for name, X in {"one-hot columns": pd.get_dummies(table), "the letters": table}.items():
    X_train, X_test, y_train, y_test = train_test_split(X, edibility, random_state=1)
    model = KNeighborsClassifier(n_neighbors=15, metric="hamming").fit(X_train, y_train)
    print(f"Accuracy on {name}: {model.score(X_test, y_test):.7f}")
