/* Calls the classifier from C:  client MODEL_FOLDER */

#include <stdio.h>

#include "classifier.h"

enum { height = 160, width = 200 };

static float image[3 * height * width];
static float logits[classifier_logits];

int main(int count, char** arguments) {
  struct classifier* model = classifier_open(count == 2 ? arguments[1] : ".");
  const int failed = model == NULL || classifier_run(model, image, 1, height, width, logits) != 0;
  if (failed) {
    (void)fprintf(stderr, "error: %s\n", classifier_error());
  } else {
    int best = 0;
    for (int label = 1; classifier_label(model, label) != NULL; ++label) {
      best = logits[label] > logits[best] ? label : best;
    }
    printf("a grey image looks most like: %s\n", classifier_label(model, best));
  }
  classifier_close(model);
  return failed;
}
