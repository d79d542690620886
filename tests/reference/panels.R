# Clustered standard errors with absorbed effects. It needs fixest 0.13 or later, which drops singletons.
source("tests/reference/common.R")
library(fixest)

guns <- dataset("Guns")
guns$region <- substr(guns$state, 1, 1)
ragged <- guns[(seq_len(nrow(guns)) %% 7 != 0 & guns$state != "Ohio") | (guns$state == "Ohio" & guns$year == 1990), ]
both <- function(fit) list(coef = unname(coef(fit)), se = as.vector(se(fit)), nobs = nobs(fit))

write_reference("panels", list(
  nested = both(feols(log(violent) ~ law + income | state + year, guns, cluster = ~state)),
  crossed = both(feols(log(violent) ~ law + income | state, guns, cluster = ~year)),
  ragged = both(feols(log(violent) ~ law + income | state + year, ragged, weights = ~population, cluster = ~region)),
  instrumented = both(feols(log(violent) ~ 1 | state + year | prisoners ~ density, guns, cluster = ~state)),
  poisson = both(fepois(round(violent) ~ law + income | state + year, guns, cluster = ~state, glm.tol = 1e-12))
))
