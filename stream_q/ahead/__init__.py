"""Controllers that plan ahead: learn the plant, foresee its surroundings, and solve backwards."""
