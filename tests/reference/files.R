# R's own files, for tests/files/test_formats.py. Run from the project's root.
trial <- data.frame(
  y = c(1.5, NA, 3), k = c(1L, NA, 3L), ok = c(TRUE, NA, FALSE), word = c("é", NA, "NA"),
  arm = factor(c("b", NA, "a"), c("b", "a")), dose = ordered(c("lo", "hi", "hi"), c("lo", "hi")),
  day = as.Date(c("2024-01-01", NA, "2024-01-03")),
  at = as.POSIXct("2024-01-01 10:00", tz = "Asia/Tokyo") + 0:2,
  took = as.difftime(c(1, 2, 30), units = "hours"), row.names = c("u", "v", "w")
)
trial$scaled <- scale(1:3)
trial$pair <- matrix(1:6, 3)
trial$nested <- list(1, 2:3, "a")
class(trial) <- c("tbl_df", "tbl", "data.frame")
saveRDS(trial, "tests/data/trial.rds")

short <- data.frame(y = c(1, 4, 2), x = 1:3)
long <- data.frame(y = 1:5)
model <- lm(y ~ x, short)
square <- function(x) x^2
save(short, square, long, model, file = "tests/data/session.RData")
saveRDS(model, "tests/data/model.rds")
