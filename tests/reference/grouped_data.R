# Made-up, unbalanced grouped data for the references of mixed and gls.
set.seed(9)
sizes <- c(1, 2, 2, sample(3:14, 27, replace = TRUE))
g <- rep(seq_along(sizes), sizes)
n <- length(g)
d <- data.frame(g = sprintf("g%02d", g), school = LETTERS[(g * 7) %% 8 + 1], item = sample(12, n, TRUE, prob = 12:1))
d$t <- unlist(lapply(sizes, function(k) sort(sample(20, k))))
d$u <- round(d$t + runif(n, 0, 0.9), 3)
d$x <- round(rnorm(n), 3)
d$z <- round(rnorm(30), 3)[g]
d$a <- sample(c("p", "q", "r"), n, TRUE, prob = 3:1)
d$b <- sample(c("k", "l", "m"), n, TRUE)
d$w <- round(runif(n, 0.3, 3), 2)
serial <- unlist(lapply(split(d$t, g), function(t) arima.sim(list(ar = 0.7), 20)[t]))
effects <- 1.5 * rnorm(30)[g] + 0.8 * rnorm(30)[g] * d$x + rnorm(12)[d$item] + 1.5 * rnorm(8)[factor(d$school)]
d$y <- round(5 + d$x + 0.5 * d$z + 0.6 * (d$a == "q") + effects + rnorm(n), 3)
d$flat <- round(d$x + rnorm(n), 3)
d$fan <- round(2 + d$x + rnorm(30)[g] * (1 + 0.7 * d$x) + rnorm(n), 3)
d$series <- round(3 + d$x + serial * c(p = 1, q = 2, r = 0.5)[d$a], 3)
d$growth <- round((4 + 2 * d$t) * (1 + 0.1 * serial), 3)
d$x[c(10, 57, 130)] <- NA
write.csv(d[sample(n), ], "tests/data/grouped.csv", row.names = FALSE, quote = FALSE)
