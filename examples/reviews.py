"""Predict a review's rating from its words, from its embedding, and from both.

python examples/reviews.py [FOLDER with text/clothing_reviews.parquet]

It needs `pip install sentence-transformers`, which nearkin does not, and fetches the model by name.
The data are Kaggle's Women's E-Commerce Clothing Reviews.
"""

import pandas as pd
import sources
from sentence_transformers import SentenceTransformer
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from nearkin import AutoNeighbors, AutoRegressor

ONLINE = (
    "https://raw.githubusercontent.com/irmakozveren01/Womens-clothing-text-analysis/"
    "18e084eca89ca3f0fe66ee29933876c2e8b909af/Womens%20Clothing%20E-Commerce%20Reviews.csv.zip"
)

path = sources.local("text/clothing_reviews.parquet")
table = pd.read_parquet(path) if path else pd.read_csv(ONLINE).rename(columns={"Rating": "target"})
table = table.dropna(subset="Review Text").sample(2000, random_state=0)

encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
table["embedding"] = list(encoder.encode(table["Review Text"].tolist()))  # a vector in each cell
train, test = train_test_split(table, random_state=0)

print(f"RMSE {test['target'].std():.3f} from no column")
for columns in (["Review Text"], ["embedding"], ["Review Text", "embedding"]):
    model = AutoRegressor().fit(train[columns], train["target"])
    error = root_mean_squared_error(test["target"], model.predict(test[columns]))
    print(f"RMSE {error:.3f} from {' and '.join(columns)}")

# Either column also finds similar reviews, with no target.
query = pd.DataFrame({"Review Text": ["The textile irritated my skin."]})
query["embedding"] = list(encoder.encode(query["Review Text"].tolist()))
for column in ("Review Text", "embedding"):
    nearest = AutoNeighbors(1).fit(train[[column]]).kneighbors(query, return_distance=False)
    print(f"\nNearest by {column}: {train['Review Text'].iloc[nearest.item()]}")
