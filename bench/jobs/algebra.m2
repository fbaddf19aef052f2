-- A Groebner basis over the rationals, a free resolution, and work in the interpreter itself.
R = QQ[a..f];
cyclic = ideal apply(5, n -> sum(6, i -> product(n + 1, j -> R_((i + j) % 6))));
cyclic = cyclic + ideal(product gens R - 1);
S = ZZ/32003[x_0..x_14];
resolved = resolution minors(2, genericMatrix(S, x_0, 3, 5));
shapes = tally apply(partitions 42, p -> #conjugate p);
print("checksum=" | toString(numColumns gens gb cyclic
    + sum(length resolved + 1, i -> rank resolved_i) + sum(pairs shapes, times)));
