// Threads as PyTorch has them: backward kernels start on pt_autograd_N while the caller waits.
#include <semaphore.h>

#include "program.h"

typedef struct {
  const char *name;
  // Whether it launches a kernel before it waits.
  int launches;
  sem_t waiting, released;
  pthread_t thread;
} bystander;

static void *stand_by(void *argument) {
  bystander *self = argument;
  RANGE(self->name) {
    if (self->launches) kernel(self->name);
    sem_post(&self->waiting);
    sem_wait(&self->released);
  }
  return NULL;
}

static void arrive(bystander *other) {
  sem_init(&other->waiting, 0, 0);
  sem_init(&other->released, 0, 0);
  other->thread = start_thread(stand_by, other);
  sem_wait(&other->waiting);
}

static void depart(bystander *other) {
  sem_post(&other->released);
  pthread_join(other->thread, NULL);
}

// One thread serves every backward pass, as PyTorch's does.
static sem_t task_given, task_done;
static const char *task, *task_range;

static void *engine(void *unused) {
  pthread_setname_np(pthread_self(), "pt_autograd_0");
  for (;;) {
    sem_wait(&task_given);
    if (task_range) RANGE(task_range) kernel(task);
    else kernel(task);
    sem_post(&task_done);
  }
  return unused;
}

static void backward(const char *name, const char *range) {
  task = name, task_range = range;
  sem_post(&task_given);
  sem_wait(&task_done);
}

static void *ordinary_worker(void *unused) {
  pthread_setname_np(pthread_self(), "pt_data_pin");
  kernel("on a worker");
  return unused;
}

int main(void) {
  sem_init(&task_given, 0, 0);
  sem_init(&task_done, 0, 0);
  start_thread(engine, NULL);

  RANGE("step") {
    kernel("forward");
    RANGE("backward") {
      backward("plain", NULL);
      backward("annotated", "MmBackward");
      run_thread(ordinary_worker, NULL);
    }
  }
  RANGE("next step") backward("in the next step", NULL);
  backward("with no range open", NULL);

  RANGE("step") {
    bystander loader = {.name = "loading"}, trainer = {.name = "second model", .launches = 1};
    arrive(&loader);
    backward("beside a loader", NULL);
    arrive(&trainer);
    backward("beside a second trainer", NULL);
    depart(&trainer);
    backward("alone again", NULL);
    depart(&loader);
  }

  sim_begin_capture((sim_route){0});
  RANGE("captured backward") backward("captured", NULL);
  sim_graph *executable = sim_graph_instantiate(sim_end_capture((sim_route){0}));
  RANGE("replay") sim_graph_launch(executable, (sim_route){0});
  sim_synchronize();
}
