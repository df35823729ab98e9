import { keepPreviousData } from "@tanstack/react-query";
import { useId, useState } from "react";
import type { CandidatesView, RequestView } from "../../../common/schemas/requests.js";
import { appendQuery, useApiMutation, useApiQuery } from "../api.js";
import { describeGroup, parseList } from "../format.js";
import { Form, Input, Select } from "../parts/form.js";
import { ErrorAlert } from "../parts/layout.js";
import { escapeDeceptiveText } from "../parts/reveal.js";
import { Text } from "../parts/text.js";
import { getRequestRoute } from "./live.js";

const useCandidates = (requestId: string, search?: string) =>
  useApiQuery<CandidatesView>(appendQuery(getRequestRoute(requestId, "/candidates"), { q: search }), {
    placeholderData: keepPreviousData,
  });

/** The field stays free text, because a custom identity cannot list everyone. Its unfinished last item is the search. */
function UserPicker({ requestId }: { requestId: string }) {
  const [text, setText] = useState("");
  const userIds = parseList(text);
  const search = userIds.at(-1) && text.trimEnd().endsWith(userIds.at(-1) as string) ? userIds.at(-1) : undefined;
  const candidates = useCandidates(requestId, search);
  function toggleUser(userId: string, isSelected: boolean) {
    const others = userIds.filter((id) => id !== userId && id !== search);
    setText([...others, ...(isSelected ? [userId] : [])].map((id) => `${id}, `).join(""));
  }
  return (
    <>
      <Input
        label="Users"
        name="users"
        hint="Type to search, or enter comma-separated ids"
        autoCapitalize="none"
        value={text}
        onChange={(event) => setText(event.target.value)}
      />
      <ErrorAlert error={candidates.error} />
      <fieldset className="picker" aria-label="People">
        {candidates.data?.users.length === 0 && <small>Nobody matches.</small>}
        {candidates.data?.users.map(({ id, name, roles }) => (
          <label key={id}>
            <input
              type="checkbox"
              checked={userIds.includes(id)}
              onChange={(event) => toggleUser(id, event.target.checked)}
            />
            <span>
              <Text>{name ?? id}</Text>
              <small>
                <Text>{[name && name !== id && id, roles.join(", ")].filter(Boolean).join(" · ")}</Text>
              </small>
            </span>
          </label>
        ))}
      </fieldset>
    </>
  );
}

export function Reassign({ request, close }: { request: RequestView; close: () => void }) {
  const { id, groups, status } = request;
  const reassign = useApiMutation(getRequestRoute(id, "/reassign"), close);
  const knownRoles = useCandidates(id).data?.roles ?? [];
  const roleListId = useId();
  const needsGroup = status === "pending" && groups.length > 1;
  return (
    <Form
      submit="Reassign"
      mutation={reassign}
      onSubmit={({ group, roles, users, note }) =>
        reassign.mutate({ group: group && Number(group), roles: parseList(roles), users: parseList(users), note })
      }
      onCancel={close}
    >
      {needsGroup && (
        <Select label="Group" name="group" hint="Other groups, and valid votes, stay as they are" required autoFocus>
          <option value="">Choose…</option>
          {groups.map((group) => (
            <option key={group.index} value={group.index}>
              {escapeDeceptiveText(describeGroup(group))}
            </option>
          ))}
        </Select>
      )}
      <Input label="Roles" name="roles" hint="Comma-separated" list={roleListId} autoFocus={!needsGroup} />
      <datalist id={roleListId}>
        {knownRoles.map((role) => (
          <option key={role} value={role} />
        ))}
      </datalist>
      <UserPicker requestId={id} />
      <Input label="Note for the audit log" name="note" />
    </Form>
  );
}
