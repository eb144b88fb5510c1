// Cross-validation of kernel Fisher analysis with the regulariser reg * I.
#pragma once

#include "fisher/scatter.hpp"

namespace reidkit {

// Embeds each sample by the model that was fitted without its fold. `folds` gives each class's
// fold, or -1 for a class that is never held out. Within a fold, the distances between the rows of
// `out` (samples x classes) are that model's, with all of its components.
void compute_held_out_embeddings(ConstView<double> kernel, const ClassBasis& basis,
                                 IndexVector folds, double reg, View<double> out,
                                 Executor& executor);

}  // namespace reidkit
