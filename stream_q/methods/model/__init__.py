"""The method `model`: learn how readings follow from actions, and solve that."""
