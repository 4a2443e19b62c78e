"""Read handwritten digits by their five nearest neighbours. The published accuracy is 0.9447857.

python examples/mnist.py [FOLDER with mnist.npz]
"""

import sources
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from nearkin import KNeighborsClassifier

pixels, digits = sources.mnist()

# The study standardises every pixel, which magnifies the nearly blank ones at the edges.
for name, X in {"standardised": StandardScaler().fit_transform(pixels), "raw": pixels}.items():
    X_train, X_test, y_train, y_test = train_test_split(X, digits, test_size=0.2, random_state=1)
    model = KNeighborsClassifier(n_neighbors=5).fit(X_train, y_train)
    print(f"Accuracy on {name} pixels: {model.score(X_test, y_test):.7f}")
