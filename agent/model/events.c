#include "agent/model/events.h"

cJSON *event_to_json(const Event *event)
{
    cJSON *object = cJSON_CreateObject();
    json_add_u64(object, "sequence", event->sequence);
    json_add_time(object, "time", event->time);
    json_add_text(object, "type", event->type);
    json_add_text(object, "target", event->target);
    json_add_text(object, "check", event->check);
    json_add_text(object, "level", level_name(event->level));
    json_add_text(object, "reason", event->reason);
    json_add_text(object, "previousReason", event->previous);
    json_add_text(object, "message", event->message);
    return object;
}
