"""Predict survival from a mixed table by Gower distance. The published accuracy is 0.7528090.

python examples/titanic.py [FOLDER with titanic.csv]

The data are Kaggle's training set, after T. Cason and Encyclopedia Titanica.
"""

import pandas as pd
import sources
from sklearn.model_selection import train_test_split

from nearkin import KNeighborsClassifier, pairwise_distances

ONLINE = "https://raw.githubusercontent.com/datasciencedojo/datasets/master/titanic.csv"

table = pd.read_csv(sources.local("titanic.csv") or ONLINE)
X = table[["Pclass", "Sex", "Age", "Embarked", "Survived"]].dropna()
y = X.pop("Survived")
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=1)

print("Distances from the first test rows to the first training rows:")
print(pairwise_distances(X_test, X_train, metric="gower")[:4, :4])

# Many passengers tie for nearest. The study takes the first, so its score depends on row order.
model = KNeighborsClassifier(n_neighbors=1, metric="gower").fit(X_train, y_train)
first = model.kneighbors(X_test, return_distance=False)[:, 0]
print(f"Accuracy when the first tied row wins: {(y_train.to_numpy()[first] == y_test).mean():.7f}")
print(f"Accuracy when tied rows share the vote: {model.score(X_test, y_test):.7f}")
print(model.explain(X_test[:1]))
