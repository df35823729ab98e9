import { Page } from "../../common/schemas/common.js";
import { NotificationList, NotificationQuery, NotificationView } from "../../common/schemas/notifications.js";
import type { NotificationService } from "../../services/notifications.js";
import type { Router } from "../router.js";

export function addNotificationRoutes(router: Router, { notifications }: { notifications: NotificationService }) {
  router.route(
    { get: "/v1/requests/:id/notices", summary: "List a request's notifications", responseSchema: NotificationList },
    ({ actor, id }) => notifications.listByRequest(actor, id),
  );
  router.route(
    {
      get: "/v1/notices",
      summary: "List the delivery log, newest first",
      query: NotificationQuery,
      responseSchema: Page(NotificationView),
    },
    ({ actor, query }) => notifications.list(actor, query),
  );
  router.route(
    { post: "/v1/notices/:id/resend", summary: "Resend a notification", responseSchema: NotificationView },
    ({ actor, id }) => notifications.resend(actor, id),
  );
}
